"""The git clone that a working folder is in: pull it, commit to it, and push it."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from kpibook.errors import UserError, name_some

TOKEN_VARIABLE = "GH_PAT"
TIMEOUT_SECONDS = 900
PUSH_ATTEMPTS = 3
_HELPER = f'!f() {{ echo username=x-access-token; echo "password=${TOKEN_VARIABLE}"; }}; f'
"""This credential helper names the variable, so that no command line holds the token itself."""


class Clone:
    def __init__(self, token: str) -> None:
        """Raise unless the current folder is on a branch that follows a remote one."""
        self._token = token
        # The empty helper turns off the user's own, which might store the token.
        self._config = ["credential.helper=", f"credential.helper={_HELPER}"] if token else []
        self.branch = self._ask("symbolic-ref", "--short", "HEAD")
        self.remote = self._ask("config", f"branch.{self.branch}.remote")
        self.upstream = self._ask("config", f"branch.{self.branch}.merge")
        if not (self.remote and self.upstream):
            raise UserError(
                "--push needs a git clone, on a branch that follows a remote one. Set that up with "
                "`git push --set-upstream origin BRANCH`, or leave --push out."
            )
        if not self._ask("var", "GIT_COMMITTER_IDENT"):  # A container has nobody's name.
            self._config += ["user.name=kpibook", "user.email=kpibook@localhost"]

    def pull(self) -> None:
        """After a conflict, the clone is left as it was."""
        try:
            self._git("pull", "--quiet", "--rebase", "--autostash")
        except UserError:
            self._ask("rebase", "--abort")
            raise

    def commit(self, paths: Sequence[Path], message: str) -> None:
        """Commit what has changed in these folders, and nothing else that lies in the clone."""
        if conflicted := self._git("diff", "--name-only", "--diff-filter=U").splitlines():
            raise UserError(
                f"Nothing was committed, since git has a conflict in {name_some(conflicted)}. "
                "Resolve it, and run this again."
            )
        changed = [
            str(path) for path in paths if self._git("status", "--porcelain", "-unormal", str(path))
        ]
        if changed:
            self._git("add", "--all", "--", *changed)
            self._git("commit", "--quiet", "--message", message, "--", *changed)

    def push(self) -> bool:
        """Push any new commits, and give whether there were some.

        If the branch will not take them they go to a new one, since this clone may not last.
        """
        if not self._git("rev-list", "@{upstream}..HEAD"):
            return False
        for _ in range(PUSH_ATTEMPTS):
            try:
                self.pull()
                self._git("push", "--quiet", self.remote, f"HEAD:{self.upstream}")
                return True
            except UserError as error:
                problem = error
        spare = f"update-{self._git('rev-parse', '--short', 'HEAD')}"
        try:
            self._git("push", "--quiet", self.remote, f"HEAD:refs/heads/{spare}")
        except UserError:
            raise UserError(
                f"{problem}\nThe results are committed, but only in this clone. Check that "
                f"{self.remote} can be reached, and that {TOKEN_VARIABLE} or git's own login may "
                "write to it. Then run this again."
            ) from None
        raise UserError(
            f"{problem}\nThe results were pushed to the branch {spare} instead. Merge it into "
            f"{self.branch}."
        )

    def _ask(self, *arguments: str) -> str:
        """What git prints, or nothing if it fails."""
        done = self._run(arguments)
        return "" if done.returncode else done.stdout.strip()

    def _git(self, *arguments: str) -> str:
        done = self._run(arguments)
        if done.returncode:
            lines = (done.stdout + done.stderr).splitlines()
            said = "\n  ".join(line for line in lines if line and not line.startswith("hint:"))
            said = said.replace(self._token, "<hidden>") if self._token else said
            raise UserError(f"`git {arguments[0]}` failed:\n  {said}")
        return done.stdout.strip()

    def _run(self, arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
        options = [word for setting in self._config for word in ("-c", setting)]
        try:
            return subprocess.run(
                ["git", *options, *arguments],
                env=os.environ | {TOKEN_VARIABLE: self._token, "GIT_TERMINAL_PROMPT": "0"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except FileNotFoundError:
            raise UserError("--push needs git. Install it, or leave --push out.") from None
        except subprocess.TimeoutExpired:
            minutes = TIMEOUT_SECONDS // 60
            raise UserError(f"`git {arguments[0]}` did not end within {minutes} minutes.") from None
