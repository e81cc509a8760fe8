// Every control character but tab and line feed, the line and paragraph separators, and whatever reorders text.
const UNSAFE = /(?![\t\n])[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/**
 * Makes text safe to print: what a terminal would obey is spelled out, as in `\u001b[2J`. Tabs and line breaks stay.
 * The spelling is JSON's, so a line of JSON keeps its value.
 */
export function forTerminal(text: string): string {
  return text
    .replaceAll('\r\n', '\n')
    .replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
