import type { Command } from 'commander';
import { action } from '../context.js';
import { toJson } from '../output.js';
import { addProjectContent } from './project-content.js';

export function addProject(program: Command): void {
  const project = program.command('project').description("show and change a project's settings and content");
  project
    .command('show')
    .argument('[name]', 'the project', 'default')
    .action(
      action(async (context, name: string) => {
        const settings = await (await context.connect()).project(name).settings();
        await context.result(settings, () => toJson(settings, 2));
      }),
    );
  addProjectContent(project);
}
