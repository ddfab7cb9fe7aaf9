// node hardhat.mjs PORT HARDFORK [URL]: a Hardhat node on loopback, which may continue URL's chain.
// It uses the library, because Hardhat's own command looks for news on the internet.
import { createHardhatRuntimeEnvironment } from "hardhat/hre";

const [port, hardfork, url] = process.argv.slice(2);
const chainId = 31337;
const network = { type: "edr-simulated", chainType: "l1", chainId, hardfork };
const hre = await createHardhatRuntimeEnvironment({
  paths: { cache: process.cwd() },
  chainDescriptors: { [chainId]: { name: "test", hardforkHistory: { osaka: { blockNumber: 0 } } } },
  networks: { default: url ? { ...network, forking: { url } } : network },
});
const server = await hre.network.createServer("default", "127.0.0.1", Number(port));
await server.listen();
