// A child agent. It saves its workspace after each edit, so a crash costs one edit at most.
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { EDITS } from './script.mjs';

export function createCoder(repository, say) {
  return async (lease, offer) => {
    for await (const { event } of lease.inbox()) {
      const name = event.content;
      const workspace = await lease.workspace({ repository, label: name });
      if (offer.reason === 'takeover') say(`takes ${name} over from ${offer.fromHost}`);

      for (const { path, edit, slow } of EDITS[name]) {
        const apply = async ({ signal }) => {
          const file = join(workspace.path, path);
          const before = await readFile(file, 'utf8').catch(() => '');
          if (slow && !(await lease.session.get('hasHung'))) {
            // Half an edit, and a model that hangs: this is when the host gets killed.
            await writeFile(file, 'half an edit');
            await lease.set('hasHung', true);
            say(`is halfway through ${path}`);
            await sleep(600_000, undefined, { signal });
          }
          // A crash between the save and the end of the step brings the edit here again.
          if (!before.includes(`${name}(`)) await writeFile(file, edit(before));
          await workspace.save();
          say(`has edited ${path} for ${name}`);
        };
        await lease.step(path, apply, { repeatable: true });
      }
      // The report also acknowledges the input.
      await lease.report({ narrative: `Added ${name}()` });
    }
  };
}
