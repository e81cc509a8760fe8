import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** Public transcripts of real agents, kept beside the repository and not in it. */
export const sharedTranscripts = fileURLToPath(new URL('../../../shared/transcripts', import.meta.url));
export const hasSharedTranscripts = existsSync(sharedTranscripts);

/** Call first in a test, with its context: `test('…', (context) => { const folder = needTranscripts(context); … })`. */
export function needTranscripts(context: { skip(note: string): void }): string {
  if (!hasSharedTranscripts) context.skip('../shared/transcripts is absent');
  return sharedTranscripts;
}
