import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.Socket;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/**
 * A key-value store kept in Flink's keyed state, driven by flink.py. It reads lines from the first
 * port: "KEY VALUE" sets a key, and "KEY" has its value sent to the second port.
 */
public class StateJob {
    private static final String LOOPBACK = "127.0.0.1";

    public static void main(String[] ports) throws Exception {
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        env.socketTextStream(LOOPBACK, Integer.parseInt(ports[0]))
                .keyBy(line -> line.split(" ", 2)[0])
                .process(new Store(Integer.parseInt(ports[1])))
                .uid("store")
                .sinkTo(new DiscardingSink<>());
        env.execute("state");
    }

    static class Store extends KeyedProcessFunction<String, String, String> {
        private final int replyPort;
        private transient Socket replies;
        private transient ValueState<byte[]> state;

        Store(int replyPort) {
            this.replyPort = replyPort;
        }

        @Override
        public void open(OpenContext context) throws IOException {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("value", byte[].class));
            replies = new Socket(LOOPBACK, replyPort);
        }

        @Override
        public void processElement(String line, Context context, Collector<String> out)
                throws IOException {
            int space = line.indexOf(' ');
            if (space >= 0) {
                state.update(line.substring(space + 1).getBytes(UTF_8));
                return;
            }
            byte[] value = state.value();
            String reply = value == null ? "\n" : new String(value, UTF_8) + "\n";
            replies.getOutputStream().write(reply.getBytes(UTF_8));
        }
    }
}
