type Statuses = Record<string, number>;

const SERVER = { SERVER_NOT_FOUND: 404 };
const INPUT = { INVALID_INPUT: 400 };
const VSWITCH = { NOT_FOUND: 404 };
const RESET = { ...SERVER, RESET_NOT_AVAILABLE: 404 };
const BOOT = { ...SERVER, BOOT_NOT_AVAILABLE: 404 };

/** What any call may give. */
export const GENERAL_ERRORS: Statuses = {
  UNAUTHORIZED: 401,
  RATE_LIMIT_EXCEEDED: 403,
  INTERNAL_ERROR: 500,
  MAINTENANCE: 503,
};

/** The codes that Robot documents, or that other clients have met, for each call that the operator makes. */
export const ERRORS_BY_CALL: Record<string, Statuses> = {
  'GET /server': SERVER,
  'GET /server/{}': SERVER,
  'POST /server/{}': { ...SERVER, ...INPUT },
  'GET /reset/{}': RESET,
  'POST /reset/{}': { ...RESET, ...INPUT, RESET_MANUAL_ACTIVE: 409, RESET_FAILED: 500 },
  'GET /boot/{}/rescue': BOOT,
  'POST /boot/{}/rescue': {
    ...BOOT,
    ...INPUT,
    BOOT_ALREADY_ENABLED: 409,
    BOOT_BLOCKED: 409,
    BOOT_ACTIVATION_FAILED: 500,
  },
  'DELETE /boot/{}/rescue': { ...BOOT, BOOT_DEACTIVATION_FAILED: 500 },
  'GET /boot/{}/rescue/last': { ...BOOT, NOT_FOUND: 404 },
  'GET /key': { NOT_FOUND: 404 },
  'POST /key': { ...INPUT, KEY_ALREADY_EXISTS: 409, KEY_CREATE_FAILED: 500 },
  'GET /firewall/{}': { ...SERVER, FIREWALL_PORT_NOT_FOUND: 404, FIREWALL_NOT_AVAILABLE: 404 },
  'GET /vswitch': VSWITCH,
  'GET /vswitch/{}': VSWITCH,
  'POST /vswitch': { ...INPUT, VSWITCH_LIMIT_REACHED: 409 },
  'DELETE /vswitch/{}': { ...VSWITCH, ...INPUT, CONFLICT: 409 },
  'POST /vswitch/{}/server': {
    ...VSWITCH,
    ...SERVER,
    ...INPUT,
    VSWITCH_NOT_AVAILABLE: 404,
    VSWITCH_IN_PROCESS: 409,
    VSWITCH_VLAN_NOT_UNIQUE: 409,
    VSWITCH_SERVER_LIMIT_REACHED: 409,
    VSWITCH_PER_SERVER_LIMIT_REACHED: 409,
  },
  'DELETE /vswitch/{}/server': { ...VSWITCH, ...SERVER, ...INPUT, VSWITCH_IN_PROCESS: 409 },
};

const SWITCH = { NOT_FOUND: 404, FAILOVER_LOCKED: 409, FAILOVER_FAILED: 500, FAILOVER_NOT_COMPLETE: 500 };

/** The same for the calls about a failover address. */
export const FAILOVER_ERRORS: Record<string, Statuses> = {
  'GET /failover': { NOT_FOUND: 404 },
  'GET /failover/{}': { NOT_FOUND: 404 },
  'POST /failover/{}': { ...SWITCH, ...INPUT, FAILOVER_NEW_SERVER_NOT_FOUND: 404, FAILOVER_ALREADY_ROUTED: 409 },
  'DELETE /failover/{}': SWITCH,
};

/** Matches the request lines of a call such as `POST /reset/{}`. */
export function linesOf(call: string): RegExp {
  return new RegExp(`^${call.replaceAll('{}', '[^/]+')}$`);
}
