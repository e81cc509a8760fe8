export { createResumableStreamContext, type ResumableStreamContext, type ResumableStreamOptions } from './context.js';
