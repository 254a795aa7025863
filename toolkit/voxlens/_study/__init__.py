"""The measurements behind the widgets and plots. Nothing here draws, or knows of a page."""
