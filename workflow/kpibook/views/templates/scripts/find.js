// Find an instrument by the start of any words of its names. The address keeps them, so that Back does too.
const form = document.getElementById("find");
const items = [...form.querySelectorAll("li")];

const spaceOut = (text) => ` ${text}`.toLowerCase().replace(/[^\p{L}\d]+/gu, " ").trimEnd();

function find() {
  const words = form.elements.q.value.split(/\s+/).map(spaceOut).filter(Boolean);
  for (const item of items) {
    const names = spaceOut(`${item.textContent} ${item.dataset.words}`);
    item.hidden = !words.every((word) => names.includes(word));
  }
  const found = items.filter((item) => !item.hidden).length;
  form.elements.found.value = words.length ? `${found || "None"} of ${items.length} ${found === 1 ? "fits" : "fit"}.` : "";
  form.classList.toggle("searching", words.length > 0);
  form.querySelector("details").open = words.length > 0;
}

form.addEventListener("input", () => {
  const search = form.elements.q.value ? new URLSearchParams({ q: form.elements.q.value }) : "";
  history.replaceState(null, "", Object.assign(new URL(location), { search }));
  find();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const links = form.querySelectorAll("li:not([hidden]) a");
  if (links.length === 1) links[0].click();
  else links[0]?.focus();
});
addEventListener("pageshow", () => {
  form.elements.q.value = new URLSearchParams(location.search).get("q") ?? "";
  find();
});
