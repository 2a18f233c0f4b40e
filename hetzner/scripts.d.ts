/** Host scripts are bundled as text. */
declare module '*.sh' {
  const script: string;
  export default script;
}
