// The page's filter and its explanations. Text reaches the page only through textContent.
(() => {
  const data = JSON.parse(document.getElementById("why-data").textContent);
  const dialog = document.getElementById("why");
  const form = document.getElementById("filter");

  function matches(refdes) {
    const { site, kind, text } = form.elements;
    const parts = refdes.split("-");
    return (
      (!site.value || parts[0] === site.value) &&
      parts[3].startsWith(kind.value) &&
      refdes.includes(text.value.trim().toUpperCase())
    );
  }

  function filter() {
    const onlyLow = form.elements.low.checked;
    for (const item of document.querySelectorAll("[data-names]")) {
      const isFine = onlyLow && "fine" in item.dataset;
      item.hidden = isFine || !item.dataset.names.split(" ").some(matches);
    }
    const names = Object.keys(data.why);
    const shown = names.filter(matches).length;
    const isFiltered = shown < names.length;
    form.elements.shown.value = isFiltered ? `${shown} of ${names.length} instruments` : "";
    document.body.classList.toggle("filtered", isFiltered);
    for (const more of document.querySelectorAll("details.more")) more.open = isFiltered;
  }

  function day(label, offset) {
    return new Date(Date.parse(label) + offset * 86400000).toISOString().slice(0, 10);
  }

  function explain(refdes, week, metric) {
    const cells = Object.hasOwn(data.why, refdes) && data.why[refdes][data.weeks.indexOf(week)];
    if (!cells) return;
    document.getElementById("why-title").textContent = refdes;
    document.getElementById("why-week").textContent =
      `Week labelled ${week}: Monday ${day(week, -7)} to Sunday ${day(week, -1)}, UTC`;
    dialog.querySelectorAll(":scope > div").forEach((block, index) => {
      const [verdict, ...lines] = cells[index].map((number) => data.lines[number]);
      block.classList.toggle("chosen", index === metric);
      block.querySelector("p").textContent = verdict ? verdict[1] : "No report holds this cell.";
      const terms = lines.flatMap(([label, text], place) => [
        Object.assign(document.createElement("dt"), {
          textContent: place && lines[place - 1][0] === label ? "" : label,
        }),
        Object.assign(document.createElement("dd"), { textContent: text }),
      ]);
      block.querySelector("dl").replaceChildren(...terms);
    });
    history.replaceState(null, "", `#${refdes}/${week}`);
    if (!dialog.open) dialog.showModal();
  }

  function explainCell(cell) {
    const metric = Number(cell.closest("table").dataset.metric);
    explain(cell.parentElement.dataset.names, data.weeks[cell.cellIndex - 1], metric);
  }

  function choose(cell) {
    document.querySelector("td.cursor")?.classList.remove("cursor");
    cell.classList.add("cursor");
    cell.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  function move(table, event) {
    const rows = [...table.tBodies[0].rows].filter((row) => !row.hidden);
    const cell = table.querySelector("td.cursor");
    const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (event.key === "Enter" && cell) {
      explainCell(cell);
    } else if (step) {
      const row = cell ? rows.indexOf(cell.parentElement) + step[0] : 0;
      const next = rows[row]?.cells[cell ? cell.cellIndex + step[1] : 1];
      if (next?.tagName === "TD") choose(next);
    } else {
      return;
    }
    event.preventDefault();
  }

  for (const table of document.querySelectorAll("table.heat")) {
    // The weeks can stay in view only where the table needs no scroll bar of its own.
    const box = table.parentElement;
    new ResizeObserver(() => box.classList.toggle("fits", table.offsetWidth <= box.clientWidth + 1)).observe(box);
    table.addEventListener("keydown", (event) => move(table, event));
    table.tBodies[0].addEventListener("click", ({ target }) => {
      if (target.tagName !== "TD") return;
      choose(target);
      explainCell(target);
    });
  }
  const followLink = () => explain(...location.hash.slice(1).split("/"));
  document.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  dialog.addEventListener("click", ({ target, clientX, clientY }) => {
    const box = dialog.getBoundingClientRect();
    const isInside = box.left <= clientX && clientX <= box.right && box.top <= clientY && clientY <= box.bottom;
    if (target === dialog && !isInside) dialog.close();
  });
  dialog.addEventListener("close", () => {
    if (!dialog.open) history.replaceState(null, "", location.href.split("#")[0]);
  });
  addEventListener("beforeprint", () => {
    for (const more of document.querySelectorAll("#attention .more")) more.open = true;
  });
  addEventListener("hashchange", followLink);
  followLink();
})();
