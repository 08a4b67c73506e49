// A pool of 200 threads compresses documents, for which zlib and the JVM call malloc, and then
// waits. It obeys the commands that bench/footprint/session.py describes.

import java.lang.management.ManagementFactory;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Executors;
import java.util.zip.DataFormatException;
import java.util.zip.Deflater;
import java.util.zip.Inflater;
import javax.management.JMException;
import javax.management.ObjectName;

public class Pool {
    static final int THREADS = 200, ROUNDS = 10;
    static final byte[] DOCUMENT = "A line of a long document.\n".repeat(2000).getBytes();

    interface Wait {
        void run() throws Exception;
    }

    // Compresses the document and expands it again, with a wait while both streams are open.
    static void roundTrip(byte[] buffer, Wait wait) throws Exception {
        var deflater = new Deflater();
        var inflater = new Inflater();
        var packed = new byte[1024];
        deflater.setInput(DOCUMENT);
        deflater.finish();
        inflater.setInput(packed, 0, deflater.deflate(packed));
        while (inflater.inflate(buffer) > 0) {}
        if (inflater.getTotalOut() != DOCUMENT.length)
            throw new DataFormatException("the document has changed");
        wait.run();
        deflater.end();
        inflater.end();
    }

    // What `jcmd PID System.trim_native_heap` does.
    static void mallocTrim() throws JMException {
        var commands = new ObjectName("com.sun.management:type=DiagnosticCommand");
        ManagementFactory.getPlatformMBeanServer().invoke(commands, "systemTrimNativeHeap", null, null);
    }

    static void reportDone() {
        System.out.write('.');
        System.out.flush();
    }

    public static void main(String[] arguments) throws Exception {
        var pool = Executors.newFixedThreadPool(THREADS);
        var allBusy = new CyclicBarrier(THREADS);
        Callable<Void> task = () -> {
            var buffer = new byte[4096];
            for (int round = 0; round < ROUNDS; round++)
                roundTrip(buffer, allBusy::await);
            return null;
        };
        try {
            for (var result : pool.invokeAll(Collections.nCopies(THREADS, task)))
                result.get();
            var buffer = new byte[4096];
            reportDone();
            for (int command; (command = System.in.read()) >= 0; reportDone()) {
                if (command == 't')
                    mallocTrim();
                else
                    roundTrip(buffer, () -> {});
            }
        } finally {
            pool.shutdownNow();
        }
    }
}
