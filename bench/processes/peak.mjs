import { existsSync, readFileSync } from 'node:fs';

const STATUS = '/proc/self/status';

/** This process's greatest resident size in MB. On Linux `maxRSS` starts from the size of the parent that forked it. */
export function peakMegabytes() {
  const kibibytes = existsSync(STATUS)
    ? Number(/^VmHWM:\s*(\d+)/m.exec(readFileSync(STATUS, 'utf8'))[1])
    : process.resourceUsage().maxRSS;
  return (kibibytes * 1024) / 1e6;
}
