// The same driver, in a process in which `ai` is version 7.
import { register } from 'node:module';

const hooks = `export const resolve = (name, context, next) => next(name === 'ai' ? 'ai-7' : name, context);`;
register(`data:text/javascript,${encodeURIComponent(hooks)}`);
if ((await import('ai')).gateway.specificationVersion !== 'v4') throw new Error('This is not version 7.');

export default (await import('./ai-sdk.mjs')).default;
