import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Project } from '../../../index.js';
import { action, type Context } from '../../context.js';

export function projectOption(): Option {
  return new Option('-p, --project <name>', 'the project').default('default');
}

/** As `action`, with the project that `--project` names here or on a command above. */
export function onProject<Given extends unknown[]>(
  run: (context: Context, project: Project, ...given: Given) => Promise<unknown>,
): (this: Command, ...given: unknown[]) => Promise<void> {
  return function (...given) {
    const name = String(this.optsWithGlobals().project);
    const withProject = async (context: Context): Promise<unknown> =>
      run(context, (await context.connect()).project(name), ...(given as Given));
    return action(withProject).call(this);
  };
}

export function decimal(text: string): number {
  if (!/^\d*\.?\d+$/.test(text)) throw new InvalidArgumentError('Expected a number, such as 0.5.');
  return Number(text);
}
