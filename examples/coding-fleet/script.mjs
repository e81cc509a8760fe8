// What a model would come up with. It is scripted, so that no API key is needed.

export const CONTRACT = {
  description: 'Add slugify() and excerpt(), and list both in the README',
  checks: [{ name: 'unit', command: 'check.mjs' }],
};

/** The lead writes the check, and its children must pass it. */
export const CHECK = `import assert from 'node:assert';
import { excerpt } from './excerpt.mjs';
import { slugify } from './slugify.mjs';

assert.equal(slugify('Hello, World'), 'hello-world');
assert.equal(excerpt('one two three', 2), 'one two');
`;

/** Each child's edits, in order. Both change the README. */
export const EDITS = {
  slugify: [
    {
      path: 'slugify.mjs',
      edit: () => "export const slugify = (text) => text.toLowerCase().match(/\\w+/g).join('-');\n",
    },
    { path: 'README.md', edit: (text) => text.replace('## Links\n', '$&\nslugify(text)\n'), slow: true },
  ],
  excerpt: [
    { path: 'excerpt.mjs', edit: () => "export const excerpt = (text, words) => text.split(' ', words).join(' ');\n" },
    { path: 'README.md', edit: (text) => text.replace('## Previews\n', '$&\nexcerpt(text, words)\n') },
  ],
};

export const README = '# Blog tools\n\n## Links\n\nFor addresses.\n\n## Previews\n\nFor the front page.\n';
