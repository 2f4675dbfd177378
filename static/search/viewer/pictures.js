// Grey values of any depth, with the window that they are first shown in.

const STRAIGHT = Array.from({ length: 256 }, (_, level) => level);
const KEPT = 5;

class Picture {
  constructor({ width, height, white, bits, window, curve }, values) {
    Object.assign(this, { white, bits, window, curve, levels: [{ width, height, values }] });
  }

  /** The picture halved `count` times, which a small view is drawn from without aliasing. */
  level(count) {
    while (this.levels.length <= count) this.levels.push(halved(this.levels.at(-1)));
    return this.levels[count];
  }

  /** The window after a user's change, which is in widths of the first window. */
  windowFor({ shift, stretch }) {
    const [low, high] = this.window;
    return { centre: (low + high) / 2 + shift * (high - low), width: stretch * (high - low) };
  }

  /** Each value's colour, as a canvas holds it. */
  colours(contrast, inverted) {
    const { centre, width } = this.windowFor(contrast);
    const last = this.curve.length - 1;
    const colours = new Uint32Array(this.white + 1);
    for (let value = 0; value <= this.white; value++) {
      const grey = this.curve[Math.round(last * Math.min(Math.max((value - centre) / width + 0.5, 0), 1))];
      colours[value] = 0xff000000 | (0x010101 * (inverted ? 255 - grey : grey));
    }
    return colours;
  }
}

function halved({ width, height, values }) {
  const half = { width: Math.max(width >> 1, 1), height: Math.max(height >> 1, 1) };
  const right = width > 1 ? 1 : 0;
  const below = height > 1 ? width : 0;
  half.values = new values.constructor(half.width * half.height);
  for (let row = 0, out = 0; row < half.height; row++) {
    for (let column = 0, at = 2 * row * width; column < half.width; column++, at += 2) {
      half.values[out++] = (values[at] + values[at + right] + values[at + below] + values[at + below + right] + 2) >> 2;
    }
  }
  return half;
}

export async function fetchPreview(url) {
  const image = Object.assign(new Image(), { src: url });
  await image.decode();
  const { naturalWidth: width, naturalHeight: height } = image;
  const context = new OffscreenCanvas(width, height).getContext("2d");
  context.drawImage(image, 0, 0);
  const values = Uint8Array.from(new Uint32Array(context.getImageData(0, 0, width, height).data.buffer));
  return new Picture({ width, height, white: 255, window: [0, 255], curve: STRAIGHT }, values);
}

export async function download(url, options) {
  const response = await fetch(url, options);
  if (!response.ok || response.redirected) throw new Error(`The picture cannot be loaded: ${url}`);
  const buffer = await response.arrayBuffer();
  const start = 4 + new DataView(buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(buffer.slice(4, start)));
  return new Picture(header, new (header.white > 255 ? Uint16Array : Uint8Array)(buffer, start));
}

const recent = new Map();

export const isFetched = (url) => recent.has(url);

export function fetchPicture(url) {
  const picture = recent.get(url) ?? download(url);
  picture.catch(() => recent.delete(url));
  recent.delete(url);
  recent.set(url, picture);
  if (recent.size > KEPT) recent.delete(recent.keys().next().value);
  return picture;
}
