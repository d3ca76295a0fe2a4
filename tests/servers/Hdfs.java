import com.sun.net.httpserver.HttpServer;
import java.io.File;
import java.io.OutputStream;
import java.lang.reflect.Constructor;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.SafeModeAction;
import org.apache.hadoop.fs.http.server.HttpFSServerWebServer;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.server.namenode.NameNodeAdapter;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.authorize.ProxyUsers;
import org.apache.hadoop.test.MetricsAsserts;
import org.apache.kerby.kerberos.kerb.server.SimpleKdcServer;
import org.apache.log4j.BasicConfigurator;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;

/**
 * Real NameNodes and a DataNode in one process, for tests/serve.sh: Hdfs KIND DIRECTORY.
 *
 * <p>Once it works, DIRECTORY/variables holds what clients need. A request to $HDFS_CONTROL/ACTION
 * does one of the actions in {@link #serveControl}, and returns when that is done.
 */
public final class Hdfs {
  private static final String REALM = "CKPTFS.TEST";

  private final Configuration conf = new HdfsConfiguration();
  private final Path directory;
  private MiniDFSCluster cluster;
  private int active;

  private Hdfs(Path directory) {
    this.directory = directory;
  }

  public static void main(String[] arguments) {
    BasicConfigurator.configure();
    Logger.getRootLogger().setLevel(Level.WARN);
    try {
      new Hdfs(Path.of(arguments[1])).run(arguments[0]);
    } catch (Throwable failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private void run(String kind) throws Exception {
    boolean secure = kind.equals("hdfs-kerberos");
    if (secure) {
      startKdc();
      secure();
    }
    startCluster(kind.equals("hdfs-ha"));

    List<String> servers = new ArrayList<>();
    for (int i = 0; i < cluster.getNumNameNodes(); i++) {
      var node = cluster.getNameNode(i);
      servers.add(
          secure
              ? "localhost:" + node.getHttpsAddress().getPort()
              : "127.0.0.1:" + node.getHttpAddress().getPort());
    }
    String authority = kind.equals("httpfs") ? startHttpFs() : String.join(",", servers);
    Path variables = directory.resolve("variables.tmp");
    Files.write(
        variables,
        List.of(
            "CKPTFS_REPO=" + (secure ? "swebhdfs://" : "webhdfs://") + authority + "/ckptfs/repo",
            "HDFS_CONTROL=http://127.0.0.1:" + serveControl()));
    Files.move(variables, directory.resolve("variables"));
  }

  private void startCluster(boolean highlyAvailable) throws Exception {
    conf.set("dfs.replication", "1");
    conf.set("dfs.datanode.hostname", "localhost");
    // Closing a file races with the report of its last block, and by default sleeps 400 ms if it
    // is first, as it mostly is on one host.
    conf.set("dfs.client.block.write.locateFollowingBlock.initial.delay.ms", "2");
    conf.set("dfs.client.block.write.locateFollowingBlock.retries", "14");
    conf.set("dfs.ha.tail-edits.period", "1");
    conf.set("hadoop.proxyuser." + System.getProperty("user.name") + ".hosts", "127.0.0.1");
    conf.set("hadoop.proxyuser." + System.getProperty("user.name") + ".groups", "*");
    var builder =
        new MiniDFSCluster.Builder(conf, directory.resolve("dfs").toFile())
            .checkDataNodeHostConfig(true)
            .checkExitOnShutdown(false)
            .skipFsyncForTesting(false);
    if (highlyAvailable) {
      builder.nnTopology(MiniDFSNNTopology.simpleHATopology());
    }
    cluster = builder.build();
    if (highlyAvailable) {
      cluster.transitionToActive(active);
    }
    cluster.waitActive();

    var home = new org.apache.hadoop.fs.Path("/ckptfs");
    fileSystem().mkdirs(home);
    fileSystem().setPermission(home, new FsPermission((short) 01777));
  }

  private DistributedFileSystem fileSystem() throws Exception {
    return cluster.getFileSystem(active);
  }

  private int serveControl() throws Exception {
    Map<String, Callable<Object>> actions =
        Map.of(
            "failover", this::failOver,
            "lose-active", this::loseActive,
            "enter-safe-mode", () -> fileSystem().setSafeMode(SafeModeAction.ENTER),
            "leave-safe-mode", () -> fileSystem().setSafeMode(SafeModeAction.LEAVE),
            "revoke-tokens", this::revokeTokens,
            "count-syncs", this::countSyncs);
    var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    actions.forEach(
        (name, action) ->
            server.createContext(
                "/" + name,
                exchange -> {
                  try (exchange) {
                    byte[] answer = String.valueOf(action.call()).getBytes();
                    exchange.sendResponseHeaders(200, answer.length);
                    exchange.getResponseBody().write(answer);
                  } catch (Exception failure) {
                    failure.printStackTrace();
                  }
                }));
    server.start();
    return server.getAddress().getPort();
  }

  private Object failOver() throws Exception {
    cluster.transitionToStandby(active);
    active = 1 - active;
    cluster.transitionToActive(active);
    return active;
  }

  /** The active NameNode goes away for good, and the other takes over a second later. */
  private Object loseActive() throws Exception {
    cluster.transitionToStandby(active);
    // With a request in flight, stopping can take a minute after the ports have closed.
    new Thread(cluster.getNameNode(active)::stop).start();
    Thread.sleep(1000);
    active = 1 - active;
    cluster.transitionToActive(active);
    return active;
  }

  private Object revokeTokens() throws Exception {
    var tokens = NameNodeAdapter.getDtSecretManager(cluster.getNamesystem());
    int count = (int) tokens.getCurrentTokensSize();
    tokens.stopThreads();
    tokens.reset();
    tokens.startThreads();
    return count;
  }

  private Object countSyncs() {
    var metrics = cluster.getDataNodes().get(0).getMetrics();
    return MetricsAsserts.getLongCounter("FsyncCount", MetricsAsserts.getMetrics(metrics.name()));
  }

  private static int freePort() throws Exception {
    try (var socket = new ServerSocket(0, 0, InetAddress.getLoopbackAddress())) {
      return socket.getLocalPort();
    }
  }

  private void save(Configuration settings, String name) throws Exception {
    try (OutputStream file = Files.newOutputStream(directory.resolve(name))) {
      settings.writeXml(file);
    }
  }

  private String startHttpFs() throws Exception {
    for (String place : List.of("home", "config", "log", "temp")) {
      System.setProperty("httpfs." + place + ".dir", directory.toString());
    }
    Files.createDirectory(directory.resolve("hadoop"));
    save(cluster.getConfiguration(0), "hadoop/core-site.xml");

    var site = new Configuration(false);
    site.set("httpfs.hadoop.config.dir", directory.resolve("hadoop").toString());
    site.set("httpfs.http.hostname", "127.0.0.1");
    site.setInt("httpfs.http.port", freePort());
    save(site, "httpfs-site.xml");

    Constructor<HttpFSServerWebServer> constructor =
        HttpFSServerWebServer.class.getDeclaredConstructor(
            Configuration.class, Configuration.class);
    constructor.setAccessible(true);
    var settings = new Configuration();
    settings.addResource(site);
    var server = constructor.newInstance(settings, new Configuration(false));
    server.start();
    ProxyUsers.refreshSuperUserGroupsConfiguration(conf); // HttpFS has reset this shared state
    return "127.0.0.1:" + server.getUrl().getPort();
  }

  private void startKdc() throws Exception {
    int port = freePort();
    var kdc = new SimpleKdcServer();
    kdc.setWorkDir(directory.toFile());
    kdc.setKdcRealm(REALM);
    kdc.setKdcHost("127.0.0.1");
    kdc.setAllowUdp(false);
    kdc.setKdcTcpPort(port);
    kdc.getKdcConfig().setString("preauth_required", "false");
    kdc.init();
    kdc.start();
    File keytab = directory.resolve("keytab").toFile();
    kdc.createAndExportPrincipals(keytab, "hdfs/localhost", "HTTP/localhost", "tester");
    Files.write(
        directory.resolve("client.conf"),
        List.of(
            "[libdefaults]",
            "default_realm = " + REALM,
            "udp_preference_limit = 1",
            "dns_lookup_kdc = false",
            "dns_canonicalize_hostname = false",
            "qualify_shortname = \"\"",
            "[realms]",
            REALM + " = {",
            "kdc = 127.0.0.1:" + port,
            "}"));
  }

  private void secure() throws Exception {
    String keytab = directory.resolve("keytab").toString();
    conf.set("hadoop.security.authentication", "kerberos");
    for (String node : List.of("namenode", "datanode")) {
      conf.set("dfs." + node + ".kerberos.principal", "hdfs/localhost@" + REALM);
      conf.set("dfs." + node + ".keytab.file", keytab);
    }
    conf.set("dfs.web.authentication.kerberos.principal", "HTTP/localhost@" + REALM);
    conf.set("dfs.web.authentication.kerberos.keytab", keytab);
    conf.set("hadoop.http.authentication.type", "kerberos");
    conf.set("hadoop.http.authentication.kerberos.principal", "HTTP/localhost@" + REALM);
    conf.set("hadoop.http.authentication.kerberos.keytab", keytab);
    conf.set("hadoop.http.filter.initializers", "");
    conf.set("dfs.block.access.token.enable", "true");
    conf.set("dfs.data.transfer.protection", "authentication");
    conf.set("dfs.webhdfs.rest-csrf.enabled", "true");
    conf.set("dfs.http.policy", "HTTPS_ONLY");
    conf.set("dfs.namenode.https-address", "127.0.0.1:0");
    conf.set("dfs.datanode.https.address", "127.0.0.1:0");
    UserGroupInformation.setConfiguration(conf);

    var tls = new Configuration(false);
    tls.set("ssl.server.keystore.location", directory.resolve("keystore.p12").toString());
    tls.set("ssl.server.keystore.type", "pkcs12");
    tls.set("ssl.server.keystore.password", "secret");
    tls.set("ssl.server.keystore.keypassword", "secret");
    save(tls, "ssl-server.xml");
  }
}
