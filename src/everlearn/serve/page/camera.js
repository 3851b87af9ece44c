// Taking pictures and clips.

import { button, dialog, el, fill } from "./dom.js";

/** A phone opens its own camera app, as does any browser that shows no live camera to this address. */
export function cameraControls(chooser, receive) {
  if (navigator.mediaDevices && !matchMedia("(pointer: coarse)").matches) {
    return button("Use the camera", () => openCamera((file) => receive([{ file, path: file.name }])));
  }
  // By HTML Media Capture, `accept` must name one kind for `capture` to choose the app.
  const own = (text, accept) => chooser(text, { accept, attributes: { capture: "environment" } }, receive);
  return [own("Take a picture", "image/*"), own("Record a clip", "video/*")];
}

async function openCamera(receive) {
  const view = el("video", { autoplay: true, muted: true, playsInline: true });
  const words = el("p.hint", { ariaLive: "polite" }, "Waiting for the camera…");
  const [picture, clip] = [
    button("Take a picture", takePicture, ".primary"),
    button("Record a clip", record),
  ];
  const box = dialog("Camera", [
    view,
    words,
    el(
      "div.row",
      picture,
      clip,
      button("Done", () => box.close()),
    ),
  ]);
  let [stream, recorder, count] = [null, null, 0];
  const stop = () => {
    if (recorder?.state === "recording") recorder.stop(); // which keeps the clip
    stream?.getTracks().forEach((track) => track.stop());
  };
  picture.disabled = clip.disabled = true;
  view.onplaying = () => {
    picture.disabled = clip.disabled = false;
    fill(words, "Each picture or clip gets a card.");
  };
  box.closed.then(stop);
  try {
    view.srcObject = stream = await navigator.mediaDevices.getUserMedia({
      video: { facingMode: "environment" },
    });
    if (!box.open) stop();
  } catch {
    fill(words, "No camera can be used. Allow it in the browser's settings, or choose files instead.");
  }

  function keep(blob, suffix) {
    receive(new File([blob], `camera-${Date.now()}.${suffix}`, { type: blob.type }));
    fill(words, `Taken so far: ${++count}.`);
  }

  function takePicture() {
    const canvas = el("canvas", { width: view.videoWidth, height: view.videoHeight });
    canvas.getContext("2d").drawImage(view, 0, 0);
    canvas.toBlob((blob) => keep(blob, "jpg"), "image/jpeg", 0.92);
  }

  function record() {
    if (recorder?.state === "recording") return recorder.stop();
    recorder = new MediaRecorder(stream);
    recorder.ondataavailable = ({ data }) => keep(data, data.type.includes("mp4") ? "mp4" : "webm");
    recorder.onstop = () => fill(clip, "Record a clip");
    recorder.start();
    fill(clip, "Stop recording");
  }
}
