// The virtual machine compiles this file, and threads then use native buffers and zlib's state.
import java.nio.ByteBuffer;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import java.util.zip.Deflater;

public class Archives {
    static long checksum(int seed) {
        ByteBuffer input = ByteBuffer.allocateDirect(1024 + seed * 997);
        while (input.remaining() >= Integer.BYTES) {
            input.putInt(input.position() * seed % 251);
        }
        ByteBuffer output = ByteBuffer.allocateDirect(2 * input.capacity());
        Deflater deflater = new Deflater(Deflater.BEST_SPEED);
        deflater.setInput(input.flip());
        deflater.finish();
        deflater.deflate(output);
        deflater.end();
        CRC32 crc = new CRC32();
        crc.update(output.flip());
        return crc.getValue();
    }

    public static void main(String[] arguments) {
        for (int round = 0; round < 3; round++) {
            System.out.println(IntStream.range(0, 150).parallel().mapToLong(Archives::checksum).sum());
            System.gc();
        }
    }
}
