/** @import {} from "veilray/element" */

document.querySelector("veilray-scan")?.addEventListener("veilray-result", (event) => {
  document.title = event.detail.uncertain.length > 0 ? "Uncertain" : event.detail.verdict;
});
