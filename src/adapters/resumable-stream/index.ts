export { createResumableStreamContext, type ResumableStreamContext } from './context.js';
