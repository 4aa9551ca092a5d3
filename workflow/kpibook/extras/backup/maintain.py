"""`kpibook maintain`: preserve, publish, drill, announce. A failed step stops no other."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import combinations

from kpibook.config.settings import Destination, Settings
from kpibook.errors import UserError, count
from kpibook.extras.backup import targets, webhook
from kpibook.extras.backup.health import WATCHED, assess
from kpibook.extras.backup.ledger import Drill, Ledger, edit_ledger
from kpibook.extras.backup.restore import restore_packet
from kpibook.extras.backup.targets import Target, list_packets, open_copies, overlap
from kpibook.extras.serve.publish import check_public, publish_site
from kpibook.files import sha256
from kpibook.record.manifest import FILE, MEND, Manifest
from kpibook.record.packet import Packet
from kpibook.record.replay import Verdict
from kpibook.weeks import WEEK, timestamp


def maintain(settings: Settings, say: Callable[[str], None]) -> bool:
    """Run every step, and give whether all of them passed."""
    with edit_ledger(settings.results_dir) as ledger:
        steps = _Steps(ledger, say)
        with steps.attempt("results"):
            manifest = Manifest.read(settings.workspace.published)
        if steps.passed["results"]:
            packets, copies = list_packets(settings.workspace, manifest), open_copies(settings)
            if copies:
                with steps.attempt("archives"):
                    _require_independent(copies, settings)
            else:
                say("No archive copies are set up.")
            for copy in copies if steps.passed.get("archives") else ():
                with steps.attempt(copy.label):
                    say(_preserve(copy, manifest, packets, ledger))
            steps.publish(settings, manifest)
            if steps.passed.get("archives"):
                steps.drill(copies, packets)
        steps.announce(settings)
    return all(steps.passed.values())


class _Steps:
    def __init__(self, ledger: Ledger, say: Callable[[str], None]) -> None:
        self.ledger, self.say, self.passed = ledger, say, dict[str, bool]()

    @contextmanager
    def attempt(self, subject: str) -> Iterator[None]:
        """Record how a step went, and go on after one that failed."""
        problem = None
        try:
            yield
        except UserError as error:
            self.say(problem := str(error))
        self.ledger.record(subject, problem)
        self.passed[subject] = problem is None

    def publish(self, settings: Settings, manifest: Manifest) -> None:
        if settings.shadow:
            self.say("Not published, as `shadow` is on.")
        elif not settings.publish:
            self.say("No site is set up.")
        elif not manifest.reports:
            self.say("There is no report to publish.")
        else:
            with self.attempt("site"):
                self.say(publish_site(settings, recheck="public URL" in self.ledger.failures))
            if self.passed["site"] and settings.public_url:
                with self.attempt("public URL"):
                    self.say(check_public(settings))

    def drill(self, copies: list[Target], packets: dict[str, Packet]) -> None:
        # A copy that could not be reached has had its one failure, and would only fail again.
        if not all(self.passed[copy.label] for copy in copies):
            self.say("No drill, as a copy is failing.")
            return
        keys = _choose_drills(copies, packets, self.ledger)
        for key in keys:
            passed, verdict = [], None
            for copy in copies:
                with self.attempt(f"{copy.label} drill of {key}"):
                    verdict = _drill(copy, packets[key], verdict)
                    rescored = "is intact, but today's rules score it differently"
                    ending = rescored if verdict.differences else "replayed"
                    self.say(f"{copy.label}: {key} was restored and {ending}.")
                    passed.append(copy.identity)
            self.ledger.drills[key] = Drill(checked_at=timestamp(), passed=passed)
        for key, packet in packets.items():
            if key in keys or f"packet {key}" in self.ledger.failures:
                with self.attempt(f"packet {key}"):
                    if problems := packet.find_damage():
                        raise UserError(f"{key} is damaged in results/: {problems[0]}. {MEND}")
        if not keys:
            self.say("No drill is due.")

    def announce(self, settings: Settings) -> None:
        ledger = self.ledger
        if all(self.passed.values()):  # Whatever else was failing is no longer set up.
            for subject in ledger.failures.keys() - {*self.passed, *WATCHED, "webhook"}:
                ledger.record(subject, None)
        health = assess(settings, ledger)
        messages = {problem["subject"]: problem["message"] for problem in health["problems"]}
        for subject in WATCHED:
            ledger.record(subject, messages.get(subject))
        if url := os.environ.get(webhook.VARIABLE):
            with self.attempt("webhook"):
                self.say(webhook.announce(url, ledger, health["alerts"], settings))
        elif not ledger.announced and "webhook" not in ledger.failures:
            ledger.outbox.clear()  # There has never been a webhook to keep them for.


def _require_independent(copies: list[Target], settings: Settings) -> None:
    if len(copies) != 2:
        raise UserError("`archives` in config.yaml must list two places that cannot fail together.")
    places = {copy.label: copy.destination for copy in copies}
    places |= {"results/": Destination(url=str(settings.results_dir))}
    places |= {"the site": settings.publish} if settings.publish else {}
    for one, other in combinations(places, 2):
        if one != "results/" and overlap(places[one], places[other]):
            raise UserError(f"{one} and {other} share a folder or bucket. Give each its own.")


def _preserve(copy: Target, manifest: Manifest, packets: dict[str, Packet], ledger: Ledger) -> str:
    """Upload each ZIP that the copy lacks or that failed its drill there, then the manifest."""
    copy.check_safe_for_archive(was_used=bool(ledger.preserved.get(copy.identity)))
    copy.require_not_ahead(FILE, manifest)
    names, held, uploaded = copy.sizes(), ledger.preserved.setdefault(copy.identity, []), 0
    # Where two clones sealed one revision, the copy may hold the ZIP that the merge did not keep.
    twins = {key for key, packet in packets.items() if packet.listed.also_sealed_as}
    for key, packet in packets.items():
        name, has_failed = f"{key}.zip", f"{copy.label} drill of {key}" in ledger.failures
        is_known_good = key in held and name in names and not has_failed and key not in twins
        if not is_known_good and sha256(copy.get(name) or b"") != packet.listed.sha256["zip"]:
            copy.put(name, packet.read_zip(), targets.IMMUTABLE)
            uploaded += 1
        if key not in held:
            held.append(key)
    if packets and copy.get(FILE) != (data := manifest.encode()):
        copy.put(FILE, data, targets.REVALIDATE)
    return f"{copy.label}: {count(uploaded, 'packet')} uploaded, {len(held)} held."


def _choose_drills(copies: list[Target], packets: dict[str, Packet], ledger: Ledger) -> list[str]:
    """Each revision that failed last time, and one more: a new one, or else the longest overdue."""
    failed = [key for key in packets if key in ledger.drills and len(ledger.drills[key].passed) < 2]
    passed = {key: ledger.last_passed(key, copies) for key in packets if key not in failed}
    if new := [key for key, when in passed.items() if when is None]:
        return [*failed, min(new, key=lambda key: packets[key].listed.sealed_at)]
    due = {key: when for key, when in passed.items() if when and datetime.now(UTC) - when >= WEEK}
    return failed + sorted(due, key=due.__getitem__)[:1]


def _drill(copy: Target, packet: Packet, known: Verdict | None) -> Verdict:
    """Fetch a packet, restore it into a scratch folder, and replay it.

    Each copy is held to the same checksum, so a verdict that is `known` from another stands.
    """
    try:
        with copy.fetch_packet(str(packet), packet.listed) as path:
            return known or restore_packet(path, path.with_name("restored"))
    except UserError as error:
        raise UserError(
            f"{error} So the drill of {packet} failed. Find out why. The next `kpibook maintain` "
            "mends the copy from results/, and drills it again."
        ) from None
