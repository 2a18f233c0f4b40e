import type { ReportReason, StallReason, WaitReason } from '../api/reasons/all.ts';

// The runtime imports nothing, so this tells it the reasons of api/. One that is misspelt, or that is thrown as
// `Stalled` though it is declared to wait, does not compile.
declare module '../operator/outcomes.ts' {
  interface Reasons {
    stalls: StallReason;
    waits: WaitReason;
    reports: ReportReason;
  }
}
