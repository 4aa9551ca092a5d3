// A PDF keeps each link's target, which would be a path on this machine. So links come off for print.
addEventListener("beforeprint", () => {
  const links = [...document.querySelectorAll("a[href]")].map((link) => [link, link.getAttribute("href")]);
  const closed = document.querySelectorAll("#incidents details:not([open])");
  for (const [link] of links) link.removeAttribute("href");
  for (const details of closed) details.open = true;
  const restore = () => {
    for (const [link, href] of links) link.setAttribute("href", href);
    for (const details of closed) details.open = false;
  };
  addEventListener("afterprint", restore, { once: true });
});
