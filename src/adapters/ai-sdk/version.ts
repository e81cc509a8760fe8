import { gateway } from 'ai';

/** Version 6 speaks `v3` to its providers, and version 7 `v4`. */
export const IS_VERSION_6: boolean = gateway.specificationVersion === 'v3';
