// ipywidgets leaves a slider's handle and its readout without a name for screen readers.
// And they should read out what the tools of a 3-D view have found.
function nameParts(root) {
  root?.querySelector(".vx-view + .vx-note")?.setAttribute("aria-live", "polite");
  for (const slider of root?.querySelectorAll(".widget-slider") ?? []) {
    const label = slider.querySelector(".widget-label").textContent;
    slider.querySelector("[role=slider]")?.setAttribute("aria-label", label);
    Object.assign(slider.querySelector(".widget-readout"), { role: "textbox", ariaLabel: `${label}, typed` });
  }
}
