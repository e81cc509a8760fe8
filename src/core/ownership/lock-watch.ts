import { sessionChannel } from '../../store/keys.js';
import { Bell } from '../../util/bell.js';
import type { Log } from '../log/log.js';

/** Listens for the end of a handoff's lock, from before it is taken, so that the sender seldom has to ask. */
export class LockWatch {
  readonly bell = new Bell();
  readonly stop: () => void;
  readonly #versions = new Map<string, number>();
  #locked = false;

  constructor({ runtime: { store }, ref }: Log) {
    this.stop = store.doorbell.listen(sessionChannel(ref, 'handoff'), (message) => {
      const [lock = '', version] = message?.split(' ') ?? [];
      // A message is sent before any replica or disk has the commit.
      if (version !== undefined && !store.waitsForDurability) this.#versions.set(lock, Number(version));
      if (message !== undefined || this.#locked) this.bell.ring();
    });
  }

  /** From now on a message could be missed, so a new subscription rings too. */
  locked(): void {
    this.#locked = true;
  }

  committedVersion(lock: string): number | undefined {
    return this.#versions.get(lock);
  }
}
