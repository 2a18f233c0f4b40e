/** The ClusterClass is bundled as text. */
declare module '*.yaml' {
  const text: string;
  export default text;
}
