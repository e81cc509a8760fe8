import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { AwsFailure } from './aws-http.js';

export type Profile = Partial<Record<string, string>>;

export function profileName(): string {
  return process.env.AWS_PROFILE || 'default';
}

/** The profiles of AWS's shared files. A key in the credentials file wins over the same key in the config file. */
export async function readProfiles(): Promise<Map<string, Profile>> {
  const profiles = new Map<string, Profile>();
  for (const [section, values] of await readSections(process.env.AWS_CONFIG_FILE, 'config')) {
    const name = section === 'default' ? section : /^profile\s+(["']?)(.+)\1$/.exec(section)?.[2];
    if (name !== undefined) profiles.set(name, { ...profiles.get(name), ...values });
  }
  for (const [name, values] of await readSections(process.env.AWS_SHARED_CREDENTIALS_FILE, 'credentials')) {
    profiles.set(name, { ...profiles.get(name), ...values });
  }
  return profiles;
}

export async function configuredRegion(): Promise<string | undefined> {
  const { AWS_REGION, AWS_DEFAULT_REGION } = process.env;
  return AWS_REGION || AWS_DEFAULT_REGION || (await readProfiles()).get(profileName())?.region;
}

async function readSections(setting: string | undefined, name: string): Promise<[string, Profile][]> {
  const path = setting ? setting.replace(/^~(?=[/\\])/, homedir) : join(homedir(), '.aws', name);
  try {
    const bytes = await readFile(path);
    // Windows PowerShell saves UTF-16.
    const encoding = { 255: 'utf-16le', 254: 'utf-16be' }[bytes[0] ?? 0] ?? 'utf-8';
    return parseSections(new TextDecoder(encoding).decode(bytes));
  } catch (error) {
    const code = (error as NodeJS.ErrnoException).code ?? '';
    // A container often runs as a user who has no home, or may not enter it.
    if (code === 'ENOENT' || (!setting && ['ENOTDIR', 'EACCES'].includes(code))) return [];
    throw new AwsFailure(`cannot read ${path} (${code})`);
  }
}

function parseSections(text: string): [string, Profile][] {
  const sections: [string, Profile][] = [];
  // A key without a value opens a block of deeper lines, such as `s3 =`, which are not the profile's own.
  let blockIndent = Infinity;
  for (const raw of text.split(/\r\n?|\n/)) {
    const line = raw.replace(/(^|\s)[#;].*/, '').trim();
    const indent = raw.search(/\S/);
    const section = /^\[([^\]]*)\]/.exec(line)?.[1];
    const equals = line.indexOf('=');
    if (section !== undefined) {
      sections.push([section.trim(), {}]);
      blockIndent = Infinity;
    } else if (equals > 0 && indent <= blockIndent) {
      // Quotes around one word are habit. Any others belong to a command line.
      const value = line
        .slice(equals + 1)
        .trim()
        .replace(/^(["'])([^\s"']+)\1$/, '$2');
      const profile = sections.at(-1)?.[1];
      blockIndent = value ? Infinity : indent;
      if (profile && value) profile[line.slice(0, equals).trim().toLowerCase()] = value;
    }
  }
  return sections;
}
