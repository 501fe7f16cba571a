// A kernel's page is plain markup, but for its roofline.

if (data.roofline) {
  byId("roofline").hidden = false;
  new ResizeObserver(() => drawRoofline(data.roofline, () => ({}))).observe(byId("roofs"));
}
