import { AwsFailure } from './aws-http.js';
import { type Profile, profileName, readProfiles } from './aws-profiles.js';
import {
  type AwsCredentials,
  assumeRole,
  fromContainer,
  fromInstance,
  fromProcess,
  fromWebIdentity,
  type Role,
} from './aws-roles.js';

const REFRESH_AHEAD_MS = 5 * 60_000;
/** Keys that state no end may still be rotated, in a mounted file for one. */
const RECHECK_MS = 5 * 60_000;
const RETRY_REFRESH_MS = 10_000;

/** The first source that is set up decides: if it fails, no later one stands in with another identity. */
export async function findCredentials(region: string): Promise<AwsCredentials> {
  const found =
    fromEnvironment() ??
    (await fromPodToken(region)) ??
    (await fromSharedFiles(region)) ??
    (await fromContainer()) ??
    (await fromInstance());
  if (found) return found;
  throw new AwsFailure(
    'found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, or give this machine or pod a role',
  );
}

function keyPair(
  where: string,
  accessKeyId?: string,
  secretAccessKey?: string,
  sessionToken?: string,
): AwsCredentials | undefined {
  if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken: sessionToken || undefined };
  if (accessKeyId || secretAccessKey)
    throw new AwsFailure(`${where} has only one of the access key id and the secret access key`);
  return undefined;
}

function fromEnvironment(): AwsCredentials | undefined {
  // A Kubernetes secret made from a file often ends in a newline.
  const keys = ['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY', 'AWS_SESSION_TOKEN'].map((name) =>
    process.env[name]?.trim(),
  );
  return keyPair('the environment', ...keys);
}

async function fromPodToken(region: string): Promise<AwsCredentials | undefined> {
  const { AWS_WEB_IDENTITY_TOKEN_FILE: tokenFile, AWS_ROLE_ARN: arn, AWS_ROLE_SESSION_NAME: sessionName } = process.env;
  if (!tokenFile) return undefined;
  if (!arn) throw new AwsFailure('AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN');
  return fromWebIdentity({ arn, region, sessionName }, tokenFile);
}

async function fromSharedFiles(region: string): Promise<AwsCredentials | undefined> {
  const profiles = await readProfiles();

  async function resolve(name: string, trail: string[]): Promise<AwsCredentials | undefined> {
    const profile = profiles.get(name);
    if (!profile) throw new AwsFailure(`the AWS profile ${name} is in neither of the shared files`);
    const own = keyPair(
      `the AWS profile ${name}`,
      profile.aws_access_key_id,
      profile.aws_secret_access_key,
      profile.aws_session_token,
    );
    // As the source of a role, a profile gives its own keys, so it may name itself.
    if (own && (trail.length > 0 || !profile.role_arn)) return own;
    if (trail.includes(name)) throw new AwsFailure(`the AWS profile ${name} is its own source`);
    if (profile.role_arn) return takeRole(profile, roleOf(profile, profile.role_arn, region), [...trail, name]);
    if (profile.credential_process) return fromProcess(profile.credential_process);
    if (profile.sso_session || profile.sso_start_url || profile.login_session) {
      throw new AwsFailure(
        `the AWS profile ${name} needs a sign-in; use another with credential_process = aws configure export-credentials --profile ${name}`,
      );
    }
    return undefined;
  }

  async function takeRole(profile: Profile, role: Role, trail: string[]): Promise<AwsCredentials> {
    if (profile.web_identity_token_file) return fromWebIdentity(role, profile.web_identity_token_file);
    const source = await (profile.source_profile
      ? resolve(profile.source_profile, trail)
      : fromNamedSource(profile.credential_source));
    if (!source)
      throw new AwsFailure(`the AWS profile ${trail.at(-1)} has a role_arn, and no source of keys to take it with`);
    return assumeRole(role, source);
  }

  return process.env.AWS_PROFILE || profiles.has('default') ? resolve(profileName(), []) : undefined;
}

function roleOf(profile: Profile, arn: string, region: string): Role {
  const { role_session_name: sessionName, external_id: externalId, duration_seconds: durationSeconds } = profile;
  return { arn, region, sessionName, externalId, durationSeconds };
}

async function fromNamedSource(source: string | undefined): Promise<AwsCredentials | undefined> {
  if (source === 'Environment') return fromEnvironment();
  if (source === 'EcsContainer') return fromContainer();
  return source === 'Ec2InstanceMetadata' ? fromInstance() : undefined;
}

/** Keeps keys, and renews them in the background before they end, so that a short outage of their source goes unseen. */
export class CredentialCache {
  #keys: AwsCredentials | undefined;
  #refreshAt = 0;
  #refreshing: Promise<AwsCredentials> | undefined;

  constructor(private readonly source: () => Promise<AwsCredentials>) {}

  async get(): Promise<AwsCredentials> {
    const keys = this.#keys;
    if (!keys || Date.now() >= (keys.expiration?.getTime() ?? Infinity)) return this.#refresh();
    if (Date.now() >= this.#refreshAt) {
      this.#refreshAt = Date.now() + RETRY_REFRESH_MS;
      this.#refresh().catch(() => undefined);
    }
    return keys;
  }

  /** For keys that the server has turned down. */
  forget(): void {
    this.#keys = undefined;
  }

  #refresh(): Promise<AwsCredentials> {
    this.#refreshing ??= this.source()
      .then((keys) => {
        const leftMs = keys.expiration && keys.expiration.getTime() - Date.now();
        this.#refreshAt =
          Date.now() + (leftMs === undefined ? RECHECK_MS : Math.max(leftMs - REFRESH_AHEAD_MS, leftMs / 2));
        this.#keys = keys;
        return keys;
      })
      .finally(() => {
        this.#refreshing = undefined;
      });
    return this.#refreshing;
  }
}
