// A PDF keeps each link's target, which would be a path on this machine. So links come off for print.
addEventListener("beforeprint", () => {
  const links = [...document.querySelectorAll("a[href]")].map((link) => [link, link.getAttribute("href")]);
  for (const [link] of links) link.removeAttribute("href");
  const restore = () => links.forEach(([link, href]) => link.setAttribute("href", href));
  addEventListener("afterprint", restore, { once: true });
});
