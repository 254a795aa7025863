// ipywidgets leaves a slider's handle and its readout without a name for screen readers.
function render({ el }) {
  const name = () => {
    for (const slider of el.closest(".vx-root")?.querySelectorAll(".widget-slider") ?? []) {
      const label = slider.querySelector(".widget-label").textContent;
      slider.querySelector("[role=slider]")?.setAttribute("aria-label", label);
      Object.assign(slider.querySelector(".widget-readout"), { role: "textbox", ariaLabel: `${label}, typed` });
    }
  };
  // The sliders come later than this, and a slider is made anew when its range changes.
  const observer = new MutationObserver(name);
  observer.observe(document.body, { childList: true, subtree: true });
  name();
  return () => observer.disconnect();
}

export default { render };
