import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const root = new URL('../../', import.meta.url);
const pages = ['docs/', 'examples/']
  .flatMap((folder) => readdirSync(new URL(folder, root), { recursive: true }).map((file) => `${folder}${file}`))
  .filter((path) => path.endsWith('.md'))
  .concat('README.md', 'CONTRIBUTING.md');

const prose = (page: URL) => readFileSync(page, 'utf8').replace(/```.*?```/gs, '');
const anchorsOf = (page: URL) =>
  [...prose(page).matchAll(/^#+ (.*)/gm)].map(
    ([, heading]) =>
      `#${heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-')}`,
  );

const links = pages.flatMap((page) =>
  [...prose(new URL(page, root)).matchAll(/\]\((?!https?:)([^)\s]+)\)/g)].map(([, link]) => ({ page, link })),
);

test('every link between the pages leads to a file and a heading', () => {
  const broken = links.filter(({ page, link }) => {
    const target = new URL(link, new URL(page, root));
    return !existsSync(target) || (target.hash !== '' && !anchorsOf(target).includes(target.hash));
  });
  expect(links.length).toBeGreaterThan(30);
  expect(broken).toEqual([]);
});

test('what the packed pages link to is packed too', () => {
  const { files } = JSON.parse(readFileSync(new URL('package.json', root), 'utf8'));
  const packed = (path: string) => [...files, 'README.md', 'LICENSE'].includes(path.split('/')[0]);
  const targets = links
    .filter(({ page }) => packed(page))
    .map(({ page, link }) => new URL(link, new URL(page, root)).pathname.slice(root.pathname.length));
  expect(targets.filter((path) => !packed(path))).toEqual([]);
});
