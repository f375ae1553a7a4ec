document.documentElement.classList.add("scripted");
const caseAt = (hash) => (hash.startsWith("#case-") ? document.getElementById(hash.slice(1)) : null);
const openNamed = () => caseAt(location.hash)?.showModal();
addEventListener("hashchange", openNamed);
addEventListener("click", (event) => {
  const link = event.target.closest("a"), named = caseAt(link?.getAttribute("href") ?? "");
  if (named && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    named.showModal();
  } else if (link?.matches(".close") || event.target.matches("dialog")) {
    event.preventDefault();
    event.target.closest("dialog").close();
  }
});
openNamed();
