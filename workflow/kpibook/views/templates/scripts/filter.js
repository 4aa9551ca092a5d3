// The filter. The address is its only state, so that reload, Back and a copied link all agree.
// In all of these scripts, text reaches the page only through textContent.
const data = JSON.parse(document.getElementById("page-data").textContent);
const names = Object.keys(data.why);
const form = document.getElementById("filter");
const fields = { site: form.elements.site, class: form.elements.kind, name: form.elements.text };
const make = (tag, textContent, rest) => Object.assign(document.createElement(tag), { textContent }, rest);
const siteTop = document.querySelector(".in-site").getAttribute("href").replace("index.html", "");

// A word fits only the start of a word, so "pH" finds no hydrophone.
const spaceOut = (text) => ` ${text}`.toLowerCase().replace(/[^\p{L}\d]+/gu, " ").trimEnd();

// The name may also be a list of whole reference designators, as in the link of a main loss.
const listNames = () => fields.name.value.toUpperCase().split(",").filter((name) => names.includes(name));

function matches(refdes) {
  const [parts, listed] = [refdes.split("-"), listNames()];
  const text = spaceOut(`${refdes} ${data.plain[refdes]} ${data.keywords[refdes]}`);
  const words = fields.name.value.split(/\s+/).map(spaceOut);
  return (
    (!fields.site.value || parts[0] === fields.site.value) &&
    parts[3].startsWith(fields.class.value) &&
    (listed.length ? listed.includes(refdes) : words.every((word) => text.includes(word)))
  );
}

// As scoring/means.py takes them: whole percents, with a half going to the even number.
function weeklyMeans(chosen, metric) {
  return data.weeks.map((_, week) => {
    const tenths = chosen.map((name) => data.tenths[name][metric][week]).filter((score) => score !== null);
    const mean = tenths.reduce((sum, score) => sum + score, 0) / (10 * tenths.length);
    return tenths.length ? (mean % 1 === 0.5 ? 2 * Math.round(mean / 2) : Math.round(mean)) : null;
  });
}

function headline(means) {
  const known = means.filter((weekly) => weekly !== null);
  const mean = known.reduce((sum, weekly) => sum + weekly, 0) / known.length;
  // Python rounds a quarter to the even tenth, and toFixed rounds it up.
  return known.length ? `${(mean % 1 === 0.25 ? mean - 0.01 : mean).toFixed(1)}%` : "not scored";
}

function showMeans(table, means) {
  table.querySelector("tr.own")?.remove();
  if (!means) return;
  const row = Object.assign(table.tHead.insertRow(), { className: "mean own" });
  const cells = means.map((mean) => make("td", mean ?? "·", { className: mean === null ? "blank" : `v${mean}` }));
  row.append(make("th", "Their mean", { scope: "row" }), ...cells);
}

function nameFilter() {
  const { site, class: kind, name } = fields;
  const typed = listNames().map((refdes) => refdes.split("-")[3]).join(", ") || `“${name.value.trim()}”`;
  const parts = [...[site, kind].map((list) => list.value && list.selectedOptions[0].text), name.value.trim() && typed];
  return parts.filter(Boolean).join(", ");
}

function applyFilter() {
  const { low, shown } = form.elements;
  const [chosen, named] = [names.filter(matches), nameFilter()];
  for (const item of document.querySelectorAll("[data-names]")) {
    item.hidden = (low.checked && "fine" in item.dataset) || !item.dataset.names.split(" ").some(matches);
  }
  for (const note of document.querySelectorAll(".none")) {
    const section = note.closest("section");
    note.hidden = !section.querySelector("[data-names]") || !!section.querySelector("[data-names]:not([hidden])");
  }
  document.querySelector("tr[hidden] td.cursor")?.classList.remove("cursor");
  if (document.body.classList.contains("filtered") !== !!named) {
    for (const more of document.querySelectorAll("details.more")) more.open = !!named;
  }
  document.body.classList.toggle("filtered", !!named);

  const figures = [...document.querySelectorAll("table.heat")].map((table, metric) => {
    const means = named && weeklyMeans(chosen, metric);
    showMeans(table, means);
    return means && `${data.metrics[metric][0]} ${headline(means)}`;
  });
  const count = `${chosen.length} of ${names.length} instruments`;
  const span = data.is_cut ? ` over the latest ${data.weeks.length} weeks` : "";
  shown.value = named && count;
  document.getElementById("selection").textContent =
    named && `Filtered to ${count}: ${named}.${chosen.length ? ` Their means${span} are ${figures.join(", ")}.` : ""}`;
  const rows = low.checked ? `${low.parentElement.textContent.trim()}.` : "";
  for (const title of document.querySelectorAll(".filter-name")) {
    title.textContent = `${named && `Filtered to ${named}. `}${rows}`;
  }
}

function readFilter() {
  const query = new URLSearchParams(location.search);
  for (const [key, field] of Object.entries(fields)) {
    const wanted = query.get(key) ?? "";
    field.value = field.options ? wanted.toUpperCase() : wanted;
    // A site or class that this report lacks must show no instrument, and not all of them.
    if (field.selectedIndex < 0) field.add(new Option(wanted.toUpperCase(), undefined, false, true));
  }
  form.elements.low.checked = query.has("low");
  applyFilter();
}

document.addEventListener("input", ({ target }) => {
  const pairs = Object.entries(fields).map(([key, field]) => [key, field.value]);
  const query = new URLSearchParams([...pairs, ["low", form.elements.low.checked && "1"]].filter((pair) => pair[1]));
  const address = Object.assign(new URL(location), { search: query, hash: "" });
  // A name is one step of Back, however many keys it took.
  const isTyping = target === fields.name;
  history[isTyping && history.state?.isTyping ? "replaceState" : "pushState"]({ isTyping }, "", address);
  applyFilter();
});
form.addEventListener("submit", (event) => event.preventDefault());
for (const link of document.querySelectorAll("#standing a[href*='current/']")) {
  link.addEventListener("click", () => (link.search = location.search));
}
addEventListener("popstate", readFilter);
addEventListener("pageshow", readFilter);
readFilter();
