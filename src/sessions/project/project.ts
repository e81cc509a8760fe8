import type { ProjectSettings, SettingsChange } from '../../model/settings.js';
import type { Log } from '../runtime.js';
import { configure, readSettings } from './settings.js';

/** What a project's sessions share. */
export class Project {
  readonly name: string;
  readonly #log: Log;

  /** @internal */
  constructor(log: Log) {
    this.name = log.ref.id;
    this.#log = log;
  }

  settings(): Promise<ProjectSettings> {
    return readSettings(this.#log);
  }

  /** Changes the settings that are given, and resolves them all. */
  configure(change: SettingsChange): Promise<ProjectSettings> {
    return configure(this.#log, change);
  }
}
