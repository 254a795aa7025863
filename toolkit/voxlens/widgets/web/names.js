// ipywidgets leaves a slider's handle and its readout without a name for screen readers.
function nameSliders(root) {
  for (const slider of root?.querySelectorAll(".widget-slider") ?? []) {
    const label = slider.querySelector(".widget-label").textContent;
    slider.querySelector("[role=slider]")?.setAttribute("aria-label", label);
    Object.assign(slider.querySelector(".widget-readout"), { role: "textbox", ariaLabel: `${label}, typed` });
  }
}
