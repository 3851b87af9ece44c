// Taking pictures and clips.

import { button, dialog, el, fill } from "./dom.js";

export async function openCamera(receive) {
  // Browsers show a live camera only to loopback and HTTPS. Elsewhere a phone opens its own app.
  if (!navigator.mediaDevices) {
    const input = el("input", { type: "file", accept: "image/*,video/*" });
    input.onchange = () => [...input.files].forEach(receive);
    return input.click();
  }
  const view = el("video", { autoplay: true, muted: true, playsInline: true });
  const words = el("p.hint", { ariaLive: "polite" }, "Waiting for the camera…");
  const [picture, clip] = [button("Take a picture", takePicture, ".primary"), button("Record a clip", record)];
  const box = dialog("Camera", view, words, el("div.row", picture, clip, button("Done", () => box.close())));
  let [stream, recorder, count] = [null, null, 0];
  const stop = () => stream?.getTracks().forEach((track) => track.stop());
  picture.disabled = clip.disabled = true;
  view.onplaying = () => {
    picture.disabled = clip.disabled = false;
    fill(words, "Nothing leaves this page until you teach or try it.");
  };
  box.addEventListener("close", stop);
  try {
    view.srcObject = stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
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
