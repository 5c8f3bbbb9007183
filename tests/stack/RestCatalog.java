import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Iceberg's own REST server on loopback, with its tables in a folder. The arguments are the port and that folder. */
public class RestCatalog {
    public static void main(String[] given) throws Exception {
        JdbcCatalog tables = new JdbcCatalog();
        tables.setConf(new Configuration());
        tables.initialize("rest", Map.of("uri", "jdbc:sqlite:" + given[1] + "/catalog.db", "warehouse", "file://" + given[1], "clients", "1"));
        ServletContextHandler handler = new ServletContextHandler();
        handler.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(tables))), "/*");
        Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(given[0])));
        server.setHandler(handler);
        server.start();
        server.join();
    }
}
