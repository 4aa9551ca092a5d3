// The open cell, which the address names as #REFDES/WEEK/METRIC.
const dialog = document.getElementById("why");
const DAY = 86400000;
const shift = (day, days) => new Date(Date.parse(day) + days * DAY).toISOString().slice(0, 10);

// These two take what `kpibook explain` takes, and throw the words to show for anything else.
function findInstrument(text) {
  const wanted = text.trim().toUpperCase();
  const exact = names.filter((name) => name === wanted || name.split("-")[3] === wanted);
  const found = exact.length ? exact : names.filter((name) => name.includes(wanted));
  if (found.length === 1) return found[0];
  const some = found.slice(0, 6).join(", ") + (found[6] ? " and others" : "");
  throw found.length ? `“${text}” fits ${some}. Give more of its name.` : `This report has no instrument “${text}”.`;
}

function findWeek(text) {
  const parts = text.trim().match(/^(\d{4})(\d\d)(\d\d)$/) ?? text.trim().match(/^(\d{4})[-.](\d\d?)[-.](\d\d?)$/);
  const day = parts?.slice(1).map((part) => part.padStart(2, "0")).join("-");
  if (isNaN(Date.parse(day)) || shift(day, 0) !== day) throw `“${text}” is not a day. Write it as 2026-07-15.`;
  const week = shift(day, (8 - new Date(day).getUTCDay()) % 7);
  if (data.weeks.includes(week)) return week;
  throw `This page has no week to ${week}. Its weeks run from ${data.weeks[0]} to ${data.weeks.at(-1)}.`;
}

function fillMetric(block, lines, receipts) {
  const [verdict, ...facts] = lines.map((number) => data.lines[number]);
  block.querySelector(".verdict").textContent = verdict ? verdict[1] : "No report has scored this week.";
  const terms = facts.flatMap(([label, text], place) => [
    make("dt", place && facts[place - 1][0] === label ? "" : label),
    make("dd", text),
  ]);
  block.querySelector("dl").replaceChildren(...terms);
  Object.assign(block.querySelector(".onward a"), { href: receipts, hidden: !verdict });
}

function explain(name, day, metricName = "") {
  const [title, about, history] = ["title", "week", "history"].map((id) => document.getElementById(`why-${id}`));
  const blocks = [...dialog.querySelectorAll(".scores > div")];
  let refdes, week;
  try {
    refdes = findInstrument(name);
    week = findWeek(day);
    title.textContent = data.plain[refdes];
    about.textContent = `The week to ${week}: Monday ${shift(week, -7)} to Sunday ${shift(week, -1)}, UTC · ${refdes}`;
  } catch (words) {
    title.textContent = "This link leads to no score";
    about.textContent = words;
  }
  Object.assign(history, { href: `${siteTop}instruments/${refdes}.html`, hidden: !refdes });
  const column = data.weeks.indexOf(week);
  blocks.forEach((block, metric) => {
    block.hidden = !week;
    if (!week) return;
    const source = data.sources[`${week} ${metric} ${refdes}`] ?? data.sources[`${week} ${metric} `] ?? data.own;
    fillMetric(block, data.why[refdes][column][metric], `${siteTop}receipts/${source}.html#${refdes}/${week}`);
    const isChosen = data.metrics[metric].some((label) => label.toLowerCase() === metricName.toLowerCase());
    block.classList.toggle("chosen", isChosen);
    const row = document.querySelector(`[data-metric="${metric}"] tr[data-names="${refdes}"]:not([hidden])`);
    if (isChosen && row) setCursor(row.cells[column + 1]);
  });
  // The dialog may cover the page's warnings.
  const warnings = [...document.querySelectorAll("#marks p, #standing > :is(.superseded, .outdated)")];
  const shown = warnings.filter((warning) => warning.getClientRects().length);
  document.getElementById("why-notices").textContent = shown.map((warning) => warning.firstChild.textContent).join(" ");
  if (!dialog.open) dialog.showModal();
}

function setCursor(cell) {
  document.querySelector("td.cursor")?.classList.remove("cursor");
  cell.classList.add("cursor");
}

const namesCell = () => location.hash.includes("/");

function readCell() {
  // URLSearchParams decodes what it can, where decodeURIComponent would throw.
  if (namesCell()) explain(...new URLSearchParams(`cell=${location.hash.slice(1)}`).get("cell").split("/"));
  else dialog.close();
}

function openCell(cell) {
  const [, metric] = data.metrics[cell.closest("table").dataset.metric];
  history.pushState(null, "", `#${cell.parentElement.dataset.names}/${data.weeks[cell.cellIndex - 1]}/${metric}`);
  readCell();
}

dialog.addEventListener("click", ({ target, clientX, clientY }) => {
  const box = dialog.getBoundingClientRect();
  const isInside = box.left <= clientX && clientX <= box.right && box.top <= clientY && clientY <= box.bottom;
  if (target === dialog && !isInside) dialog.close();
});
dialog.addEventListener("close", () => {
  if (!dialog.open && namesCell()) history.pushState(null, "", location.href.split("#")[0]);
});
addEventListener("popstate", readCell);
readCell();
