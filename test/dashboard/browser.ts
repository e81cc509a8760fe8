import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome'];
const folders = (process.env.PATH ?? '').split(delimiter);

export const browserPath =
  process.env.BATON_CHROMIUM ||
  NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find((path) => existsSync(path));

export function launch() {
  return chromium.launch({
    executablePath: browserPath,
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
    ],
  });
}
