// A closed section is drawn when it is opened, so that a page of many runs loads at once.
async function draw(section) {
  for (const figure of section.querySelectorAll("figure:not([data-state])")) {
    if (figure.dataset.state) continue;
    figure.dataset.state = "drawing";
    const place = figure.querySelector(".chart");
    try {
      await vegaEmbed(place, JSON.parse(figure.querySelector("script").textContent), { renderer: "svg", actions: false });
      figure.dataset.state = "drawn";
    } catch (error) {
      figure.dataset.state = "failed";
      place.textContent = `This chart cannot be drawn: ${error.message}`;
      console.error(error);
    }
    await new Promise((resolve) => setTimeout(resolve));
  }
}

function openLinkedSection() {
  const section = document.getElementById(location.hash.slice(1));
  if (section) section.open = true;
}

addEventListener("hashchange", openLinkedSection);
openLinkedSection();
for (const section of document.querySelectorAll(".section")) {
  section.addEventListener("toggle", () => section.open && draw(section));
  if (section.open) draw(section);
}
