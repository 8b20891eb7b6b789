// A cursor follows each recording over its picture, and a click on the picture plays from there.
for (const audio of document.querySelectorAll("audio")) {
  const picture = audio.nextElementSibling, rows = [...picture.querySelectorAll(".row")];
  const left = +picture.dataset.left, width = +picture.dataset.right - left, seconds = +rows[0].dataset.seconds;
  const cursor = document.createElementNS(picture.namespaceURI, "path");
  cursor.setAttribute("class", "cursor");

  const follow = () => {
    const t = audio.currentTime, row = rows[Math.floor(t / seconds)];
    cursor.remove();
    if (row) {
      cursor.setAttribute("d", `M${left + width * (t % seconds) / seconds} 17V${row.getBBox().height}`);
      row.append(cursor);
    }
    if (!audio.paused) requestAnimationFrame(follow);
  };
  audio.closest("details").addEventListener("toggle", () => (audio.preload = "auto"));
  audio.addEventListener("play", () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
    follow();
  });
  audio.addEventListener("seeked", () => audio.paused && follow());
  picture.addEventListener("click", ({ clientX, clientY }) => {
    const row = rows.findLast((row) => row.getBoundingClientRect().top <= clientY) ?? rows[0];
    const { x } = new DOMPoint(clientX, clientY).matrixTransform(row.getScreenCTM().inverse());
    audio.currentTime = +row.dataset.start + seconds * Math.min(Math.max((x - left) / width, 0), 1);
    audio.play();
  });
}
