export {
  createResumableStreamContext,
  type MakeStream,
  type ResumableStreamContext,
  type ResumableStreamOptions,
} from './context.js';
