import { contract } from './suite.js';

contract({ driver: new URL('plain.mjs', import.meta.url), slow: ['killed', 'passingError'] });
