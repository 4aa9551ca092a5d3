// Each section after the heatmaps folds under its heading, and a link to it opens it.
for (const section of document.querySelectorAll("#more > section")) {
  const [fold, summary] = ["details", "summary"].map((tag) => document.createElement(tag));
  summary.append(section.querySelector("h2"));
  fold.append(summary, ...section.childNodes);
  section.append(fold);
}

function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  const fold = target?.closest("#more > section")?.firstElementChild;
  if (!fold) return;
  fold.open = true;
  target.scrollIntoView();
}

addEventListener("hashchange", () => unfold(location.hash));
// A link to the section that the address already names changes no hash.
addEventListener("click", ({ target }) => target.matches("a[href^='#']") && unfold(target.hash));
unfold(location.hash);
