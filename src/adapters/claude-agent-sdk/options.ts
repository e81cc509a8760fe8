import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { type Options, resolveSettings } from '@anthropic-ai/claude-agent-sdk';
import { fieldsOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';

const TAKEN_OPTIONS = ['sessionStore', 'resume', 'sessionId', 'continue', 'forkSession'] as const;
const TAKEN_FLAGS = ['resume', 'session-id', 'continue', 'fork-session'];

/** In bare mode Claude Code runs no hook, and it is a hook that keeps a tool from starting on the wrong host. */
export function bareMode(path: string): Error {
  return invalid(path, 'bare mode turns hooks off, so a host that has lost the session could run tools. Leave it out');
}

function checkEnv(env: unknown, path: string): void {
  if (/^(?:1|true|yes|on)$/i.test(String(fieldsOf(env).CLAUDE_CODE_SIMPLE).trim()))
    throw bareMode(`${path}.CLAUDE_CODE_SIMPLE`);
}

/** Refuses the options under which the transcript would not be the session's, or tools would not be guarded. */
export function checkOptions(options: Options): void {
  const { extraArgs = {}, executableArgs = [], env, settings } = options;
  const flag = TAKEN_FLAGS.find((name) => name in extraArgs);
  const taken = TAKEN_OPTIONS.find((name) => options[name]) ?? (flag && `extraArgs.${flag}`);
  if (taken) throw invalid(`options.${taken}`, "leave it out: the lease's session is begun or resumed by itself");
  if (options.persistSession === false || 'no-session-persistence' in extraArgs)
    throw invalid('options.persistSession', 'without a transcript on disk the SDK stores none in the session');
  if ('bare' in extraArgs) throw bareMode('options.extraArgs.bare');
  if (executableArgs.includes('--bare')) throw bareMode('options.executableArgs');
  checkEnv(env ?? process.env, env ? 'options.env' : 'process.env');
  checkEnv(fieldsOf(settings).env, 'options.settings.env');
}

/** Settings may be given as JSON or as a path. Claude Code itself reports those that cannot be read. */
async function settingsIn(text: string, cwd = '.'): Promise<unknown> {
  try {
    return JSON.parse(text.trim().startsWith('{') ? text : (await readFile(resolve(cwd, text), 'utf8')).trim());
  } catch {
    return undefined;
  }
}

/** Refuses a bare mode that a file of settings turns on. */
export async function checkSettingsFiles({ cwd, settingSources, settings, extraArgs }: Options): Promise<void> {
  for (const text of [settings, extraArgs?.settings])
    if (typeof text === 'string') checkEnv(fieldsOf(await settingsIn(text, cwd)).env, 'options.settings.env');
  checkEnv((await resolveSettings({ cwd, settingSources })).effective.env, 'settings.env');
}
