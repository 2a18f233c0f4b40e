// Lets tests import host scripts and the ClusterClass as text, as the bundle does.
export default { process: (source) => ({ code: `module.exports = ${JSON.stringify(source)};` }) };
