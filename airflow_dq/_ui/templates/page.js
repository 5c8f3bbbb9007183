// The pages work without this. It fits them into the frame in which Airflow shows them.
const frame = window.frameElement;
const OUR_TAB = /\/plugin\/data-quality(-dag|-run)?\/?$/;

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link?.matches(".copy") && navigator.clipboard) {
    event.preventDefault();
    navigator.clipboard.writeText(link.href).then(() => (link.textContent = "Link copied"));
  } else if (link?.matches(".airflow") && frame && !(event.ctrlKey || event.metaKey)) {
    // Followed in the frame, it would open Airflow inside itself.
    event.preventDefault();
    Object.assign(parent.document.createElement("a"), { href: link.href }).click();
  }
});

if (frame) {
  // Airflow's address does not follow a tab's frame, so its hash names the view.
  const wanted = parent.location.hash.slice(1);
  const isFirst = !frame.dataset.opened;
  frame.dataset.opened = "yes";
  if (isFirst && /^(\.\/|dag|run|check|suite|rule|column|scorecard)(\?|$)/.test(wanted)) {
    location.replace(wanted);
  } else if (OUR_TAB.test(parent.location.pathname)) {
    const view = location.pathname.split("/").pop() + location.search;
    const hash = location.href === frame.src ? "" : `#${view || "./"}`;
    parent.history.replaceState(parent.history.state, "", parent.location.pathname + parent.location.search + hash);
  }

  // Nor does Airflow reload the frame when its entry in the navigation, or its tab, is clicked again.
  const startOver = (event) => {
    const tab = event.target.closest?.("a")?.pathname?.match(OUR_TAB);
    if (tab && parent.location.pathname.startsWith(tab.input)) location.assign(tab[1] ? frame.src : "./");
  };
  parent.document.addEventListener("click", startOver);
  addEventListener("pagehide", () => parent.document.removeEventListener("click", startOver));
}

// A run's page follows its run, unless someone is filling in a form.
const stamp = (page) => page.querySelector("main")?.dataset.stamp;
const isInUse = () => [...document.querySelectorAll("input")].some((input) => input.value !== input.defaultValue);
async function follow() {
  if (!document.hidden && !isInUse()) {
    const answer = await fetch(location.href).catch(() => null);
    const fresh = answer?.ok && new DOMParser().parseFromString(await answer.text(), "text/html");
    if (fresh && stamp(fresh) !== stamp(document) && !isInUse()) return location.reload();
  }
  setTimeout(follow, 3000);
}
if (stamp(document)) setTimeout(follow, 3000);

document.addEventListener("change", (event) => event.target.matches(".filters select") && event.target.form.submit());
