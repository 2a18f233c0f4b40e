/** For the refusals that no caller takes as an answer. */
const CURES: Record<string, string> = {
  BOOT_ALREADY_ENABLED: 'Deactivate the rescue system in Robot, and stop whatever else activates it',
  BOOT_BLOCKED: "Deactivate the server's other boot configuration in Robot, such as a Linux or VNC installation",
  BOOT_NOT_AVAILABLE: 'Robot offers no rescue system for this server: ask Hetzner, or use another server',
  INVALID_INPUT: 'Check the value that Robot names. If it is not one that you gave, report this message',
  NOT_FOUND: 'Check in Robot that it still exists',
  RESET_MANUAL_ACTIVE: 'A technician has been asked to reset the server: wait for that, or ask Hetzner',
  SERVER_NOT_FOUND: 'Check that the server is in the account that the Secret is for, and has not been cancelled',
};

export function cureForRobotRefusal(code: string): string {
  return CURES[code] ?? 'Try the same in Robot, or ask Hetzner';
}
