// Packs a picked folder as a tar, since an upload of many files loses their folders.
// The blob only refers to the files, so the browser reads them while it sends.

const BLOCK = 512;
const encoder = new TextEncoder();

function header(type, size) {
  const block = new Uint8Array(BLOCK);
  const put = (offset, text) => block.set(encoder.encode(text), offset);
  put(0, "file");
  put(124, size.toString(8).padStart(11, "0"));
  put(148, " ".repeat(8));
  put(156, type);
  put(257, "ustar  ");
  put(148, `${block.reduce((sum, byte) => sum + byte).toString(8).padStart(6, "0")}\0`);
  return block;
}

function member(type, content, size) {
  return [header(type, size), content, new Uint8Array((BLOCK - (size % BLOCK)) % BLOCK)];
}

export function tar(files) {
  const parts = [...files].flatMap((file) => {
    // GNU's "L" member gives the next one a path of any length.
    const path = encoder.encode(`${file.webkitRelativePath}\0`);
    return [...member("L", path, path.length), ...member("0", file, file.size)];
  });
  return new File([...parts, new Uint8Array(2 * BLOCK)], files[0].webkitRelativePath.split("/")[0]);
}
