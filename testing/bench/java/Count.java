import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Count PROPERTIES N runs Debezium's engine until it has given N records, which are neither serialized nor stored. It
 * prints the milliseconds from the first to the last, their number, and what they add to the sum of the column k.
 */
public class Count implements DebeziumEngine.ChangeConsumer<ChangeEvent<SourceRecord, SourceRecord>> {
    private final long wanted;
    private long seen, sum, began;

    Count(long wanted) {
        this.wanted = wanted;
    }

    @Override
    public void handleBatch(List<ChangeEvent<SourceRecord, SourceRecord>> batch,
            DebeziumEngine.RecordCommitter<ChangeEvent<SourceRecord, SourceRecord>> committer) throws InterruptedException {
        if (batch.isEmpty()) return;
        if (seen == 0) began = System.nanoTime();
        seen += batch.size();
        for (ChangeEvent<SourceRecord, SourceRecord> event : batch) {
            Struct change = (Struct) event.value().value(), before = change.getStruct("before"), after = change.getStruct("after");
            sum += (after == null ? 0 : after.getInt32("k")) - (before == null ? 0 : before.getInt32("k"));
        }
        committer.markProcessed(batch.get(batch.size() - 1));
        committer.markBatchFinished();
        if (seen >= wanted) {
            System.out.println((System.nanoTime() - began) / 1e6 + "\n" + seen + " " + sum);
            Runtime.getRuntime().halt(0);
        }
    }

    public static void main(String[] args) throws Exception {
        Properties properties = new Properties();
        properties.load(Files.newBufferedReader(Path.of(args[0])));
        DebeziumEngine.create(Connect.class).using(properties).using((boolean ok, String message, Throwable error) -> {
            System.err.println(message);
            Runtime.getRuntime().halt(1);
        }).notifying(new Count(Long.parseLong(args[1]))).build().run();
    }
}
